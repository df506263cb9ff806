import glob

from setuptools import Extension, setup

sources = ["core.c", *glob.glob("other.c*")]
setup(packages=["tiny"], ext_modules=[Extension("tiny._core", sources)])
