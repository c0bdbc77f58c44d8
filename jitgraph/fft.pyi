# Written by scripts/generate_api.py from the `@api` declarations.
import builtins

from jitgraph._tensor.fourier import fft as fft
from jitgraph._tensor.fourier import fft2 as fft2
from jitgraph._tensor.fourier import fftfreq as fftfreq
from jitgraph._tensor.fourier import fftn as fftn
from jitgraph._tensor.fourier import fftshift as fftshift
from jitgraph._tensor.fourier import hfft as hfft
from jitgraph._tensor.fourier import hfft2 as hfft2
from jitgraph._tensor.fourier import hfftn as hfftn
from jitgraph._tensor.fourier import ifft as ifft
from jitgraph._tensor.fourier import ifft2 as ifft2
from jitgraph._tensor.fourier import ifftn as ifftn
from jitgraph._tensor.fourier import ifftshift as ifftshift
from jitgraph._tensor.fourier import ihfft as ihfft
from jitgraph._tensor.fourier import ihfft2 as ihfft2
from jitgraph._tensor.fourier import ihfftn as ihfftn
from jitgraph._tensor.fourier import irfft as irfft
from jitgraph._tensor.fourier import irfft2 as irfft2
from jitgraph._tensor.fourier import irfftn as irfftn
from jitgraph._tensor.fourier import rfft as rfft
from jitgraph._tensor.fourier import rfft2 as rfft2
from jitgraph._tensor.fourier import rfftfreq as rfftfreq
from jitgraph._tensor.fourier import rfftn as rfftn
__all__ = ['fft', 'fft2', 'fftfreq', 'fftn', 'fftshift', 'hfft', 'hfft2', 'hfftn', 'ifft', 'ifft2', 'ifftn', 'ifftshift', 'ihfft', 'ihfft2', 'ihfftn', 'irfft', 'irfft2', 'irfftn', 'rfft', 'rfft2', 'rfftfreq', 'rfftn']
