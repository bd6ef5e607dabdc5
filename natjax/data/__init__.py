"""Labels become codes here, once; everything above works on the codes."""

from natjax.data.dataset import GAP, Dataset
from natjax.data.encoding import decode, encode, encode_for
from natjax.data.variables import Label, Name, Variable

__all__ = ["GAP", "Dataset", "Label", "Name", "Variable", "decode", "encode", "encode_for"]
