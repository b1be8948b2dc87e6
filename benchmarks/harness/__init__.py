"""What the bench_*.py files share: case descriptions, measurement and reports."""
