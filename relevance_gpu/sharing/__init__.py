"""What is taken out of pictures and pages before they are passed on."""
