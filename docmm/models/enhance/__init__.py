"""DocDiff (Yang et al., ACM MM 2023)."""
