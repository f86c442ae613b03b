"""Following live input on one machine: its sources, and the loop that feeds a job from them."""
