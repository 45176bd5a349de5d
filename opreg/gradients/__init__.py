"""From operator definitions to the definitions of their gradients. Nothing here runs an operator."""
