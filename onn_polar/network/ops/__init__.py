"""Equation (2) for a bank of nets, and its gradient (67), behind one autograd function.

Every implementation takes

- `weight` [nets, width, inputs]: the first layers, padded with zeros to the longest input;
- `signs` [nets, width]: the second layers, each entry +1 or -1 unless it is trained;
- `z` [rows, inputs]: the first net's rows, then the second's, and so on, padded with zeros;
- `layout`: how many rows and unpadded inputs each net has;

and gives one output per row.
"""
