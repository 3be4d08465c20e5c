"""What one request costs in a program without Python."""
