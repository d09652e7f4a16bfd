"""The judge: a pretrained network that reads both texts of a pair."""
