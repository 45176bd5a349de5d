"""Exporting a trained net with its weights."""

from opreg.predictor import mobile_exporter, predictor_exporter

__all__ = ["mobile_exporter", "predictor_exporter"]
