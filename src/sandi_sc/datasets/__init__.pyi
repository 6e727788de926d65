from ._tissue import tissue as tissue
