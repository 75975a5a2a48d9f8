"""mmengine resolves ``package::config`` from a fixed table of packages, which lacks docmm."""


def apply_patch() -> None:
    """Add docmm to the table, so that ``docmm::`` config paths resolve."""
    from mmengine.config.utils import MODULE2PACKAGE

    MODULE2PACKAGE.setdefault('docmm', 'docmm')
