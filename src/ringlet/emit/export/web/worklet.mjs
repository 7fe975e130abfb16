// Runs the model on the audio thread. `Model.audioNode` makes the node. Nothing here allocates during `process`.
import { Model } from "./model.mjs";

const KEPT_SECONDS = 4; // of results that wait to be fetched
const product = (sizes) => sizes.reduce((total, size) => total * size, 1);

/** The last steps of one argument, as bytes, with each frame's elements together. */
class Recording {
    constructor(view, { shape, timeAxis }, capacity) {
        this.Array = view.constructor;
        this.source = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
        this.rows = product(shape.slice(0, timeAxis));
        this.frames = shape[timeAxis];
        this.runBytes = product(shape.slice(timeAxis + 1)) * view.BYTES_PER_ELEMENT;
        this.stepBytes = this.rows * this.frames * this.runBytes;
        this.ring = new Uint8Array(capacity * this.stepBytes);
        this.end = 0;
        this.length = 0;
        this.lostSteps = 0;
    }

    /** The source holds so many steps, with time along the model's own axis. */
    add(steps) {
        const { ring, source, rows, runBytes } = this;
        const frames = steps * this.frames;
        let end = this.end;
        for (let frame = 0; frame < frames; frame++) {
            for (let row = 0; row < rows; row++) {
                const start = (row * frames + frame) * runBytes;
                for (let byte = 0; byte < runBytes; byte++) ring[end++] = source[start + byte];
            }
            if (end === ring.length) end = 0;
        }
        this.end = end;
        for (this.length += steps * this.stepBytes; this.length > ring.length; this.length -= this.stepBytes) {
            this.lostSteps++;
        }
    }

    drain() {
        const bytes = new Uint8Array(this.length);
        const wrapped = Math.max(this.length - this.end, 0);
        bytes.set(this.ring.subarray(this.ring.length - wrapped));
        bytes.set(this.ring.subarray(this.end - (this.length - wrapped), this.end), wrapped);
        this.length = 0;
        return new this.Array(bytes.buffer);
    }
}

/** Hands out one sample for each that comes in, so that a block may have any size. */
class Playback {
    constructor(results, hop) {
        this.results = results;
        this.hop = hop;
        this.queue = new Float32Array(results.length + hop);
        this.first = 0;
        this.length = 0;
    }

    add(steps) {
        for (let index = 0; index < steps * this.hop; index++) {
            this.queue[(this.first + this.length++) % this.queue.length] = this.results[index];
        }
    }

    playInto(block, index) {
        if (!this.length) return;
        block[index] = this.queue[this.first];
        this.first = (this.first + 1) % this.queue.length;
        this.length--;
    }
}

class Processor extends AudioWorkletProcessor {
    constructor({ processorOptions: { module, controls, play } }) {
        super();
        const model = new Model(module);
        const capacity = Math.ceil((KEPT_SECONDS * sampleRate) / model.hop) + model.maxSteps;
        const [name, input] = Object.entries(model.inputs).find(([, each]) => each.timeAxis !== null);
        this.stream = model.stream();
        this.hop = this.stream.inputs[name];
        this.filled = 0;
        this.heard = new Recording(this.hop, input, capacity);
        this.names = Object.keys(this.stream.outputs);
        this.results = this.names.map((each) => new Recording(this.stream.outputs[each], model.outputs[each], capacity));
        this.playback = play === null ? null : new Playback(this.stream.outputs[play], model.hop);
        this.isOpen = true;
        this.port.onmessage = ({ data }) => this.answer(data);
        this.answer({ controls });
    }

    answer({ controls = {}, isPoll, isClosed }) {
        for (const [name, value] of Object.entries(controls)) this.stream.inputs[name].set(value);
        if (isClosed) this.isOpen = false;
        if (!isPoll) return;
        const results = Object.fromEntries(this.names.map((name, number) => [name, this.results[number].drain()]));
        this.port.postMessage({ heard: this.heard.drain(), results, lostSteps: this.heard.lostSteps });
    }

    process(inputs, outputs) {
        if (!this.isOpen) return false;
        if (!inputs[0].length) return true; // nothing is connected
        const block = inputs[0][0];
        for (let index = 0; index < block.length && this.isOpen; index++) {
            this.hop[this.filled++] = block[index];
            if (this.filled === this.hop.length) this.step();
            if (this.playback) this.playback.playInto(outputs[0][0], index);
        }
        return this.isOpen;
    }

    step() {
        this.filled = 0;
        try {
            const steps = this.stream.step();
            this.heard.add(1);
            for (let number = 0; number < this.results.length; number++) this.results[number].add(steps);
            if (this.playback) this.playback.add(steps);
        } catch (error) {
            this.isOpen = false;
            this.port.postMessage({ failure: error.message });
        }
    }
}

registerProcessor(`ringlet-${Model.exportName}`, Processor);
