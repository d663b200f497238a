"""Code that runs inside pods.

It travels in a ConfigMap, so it is flat, and it imports only Python 3.10's standard library and, in Ray images, Ray.
"""
