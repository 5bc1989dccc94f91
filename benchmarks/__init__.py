"""Speed and accuracy figures for docs/performance.md."""
