"""Image to LaTeX, after Deng et al. (ICML 2017) and Genthial and Sauvestre (2017)."""
