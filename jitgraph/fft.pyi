# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph._tensor.fourier import fftfreq as fftfreq
from jitgraph._tensor.fourier import fftshift as fftshift
from jitgraph._tensor.fourier import ifftshift as ifftshift
from jitgraph._tensor.fourier import rfftfreq as rfftfreq
__all__ = ['fftfreq', 'fftshift', 'ifftshift', 'rfftfreq']
