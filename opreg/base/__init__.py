"""What every layer may use: element types, files, caches and locks."""
