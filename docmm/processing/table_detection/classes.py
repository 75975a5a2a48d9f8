"""The class names of table detection, which are the COCO categories of PubTables-1M."""

UPRIGHT_CLASS = 'table'
ROTATED_CLASS = 'table rotated'
DEFAULT_CLASS_NAMES = (UPRIGHT_CLASS, ROTATED_CLASS)
