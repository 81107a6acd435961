"""Format 2: a U-Net that predicts tokens; in some worlds with a camera or a painter."""
