"""Deep splitting and merging (Tensmeyer et al., ICDAR 2019)."""
