"""The pretrained models, and the file format that they share with users' exports."""
