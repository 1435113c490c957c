# Correlation of banks that lie in host memory.
