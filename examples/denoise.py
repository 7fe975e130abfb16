"""Denoises a WAV file with a network that cleans one frame of a spectrum per call, such as GTCRN.

    python denoise.py gtcrn.onnx noisy.wav clean.wav

The network takes "mix" and gives "enh", both [1, 257, 1, 2]; its states are inferred. The file must have the
rate that the network was trained for. The script also saves denoiser.ringlet, for C:

    ./stream_wav denoiser.ringlet noisy.wav clean.wav
"""

import sys

import soundfile

import ringlet

network, noisy_file, clean_file = sys.argv[1:]

model = ringlet.Model()
model.add(ringlet.signal.stft(512, 256, "sqrt-hann"), inputs=["noisy"], outputs=["spectrum"])
model.add(network, inputs={"mix": "spectrum"}, outputs={"enh": "enhanced"}, join={"enh": 2})
model.add(ringlet.signal.istft(512, 256, "sqrt-hann"), inputs=["enhanced", "noisy"], outputs=["clean"])
program = ringlet.compile(model, inputs=["noisy"], outputs=["clean"], time={"noisy": 1})
program.save("denoiser.ringlet")

samples, rate = soundfile.read(noisy_file, dtype="float32", always_2d=True)
soundfile.write(clean_file, program.run({"noisy": samples.mean(axis=1)[None]})["clean"][0], rate)
