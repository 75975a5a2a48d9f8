"""Table structure recognition models, one subpackage each."""
