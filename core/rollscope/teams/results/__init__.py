"""What scoring and mixing teams give back."""
