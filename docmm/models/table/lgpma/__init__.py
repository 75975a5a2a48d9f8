"""LGPMA: local and global pyramid mask alignment (Qiao et al., ICDAR 2021)."""
