"""Captures as people hold them: finding their files, pairing frames with lights, and decoding."""
