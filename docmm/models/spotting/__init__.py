"""Text spotting with RoI masking, after Qin et al. (ICCV 2019)."""
