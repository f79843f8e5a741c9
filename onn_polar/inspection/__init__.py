"""Signs that frames are not what a decoder was told they are."""
