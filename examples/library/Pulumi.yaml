name: library
description: The components in a program of your own
runtime: python
