from ._cycles import SimulatedCycles as SimulatedCycles
from ._cycles import cycles as cycles
from ._tissue import tissue as tissue
from ._transcripts import tissue_with_transcripts as tissue_with_transcripts
