"""Copies the configs, tools and model index to ``docmm/.mim``, where mmengine and mim look.

In a checkout, links there serve the same purpose.
"""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        directory = Path(self.build_lib, 'docmm', '.mim')
        shutil.rmtree(directory, ignore_errors=True)
        for name in ('configs', 'tools'):
            shutil.copytree(name, directory / name, ignore=shutil.ignore_patterns('__pycache__'))
        shutil.copy('model-index.yml', directory)


setup(cmdclass={'build_py': BuildWithConfigs})
