"""Time series: from files, frames and arrays to runs of even steps."""
