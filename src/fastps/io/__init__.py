"""Files in and out: images, light files, captures and results. Nothing here imports torch."""
