"""Many captures or photos: pipelining, resuming, devices and clusters.

NumPy and torch load only once there is work to do, so that a rerun which finds none is quick.
"""
