// The script of index.html: runs the model on the microphone or a file, and draws its outputs under the waveform.
import load from "./model.mjs";

const SHOWN_SECONDS = 8;
const COLUMNS = 800;
const USUAL_RATE = 16000;
const MOST_LINES = 4; // an output with more values in a frame is drawn as a picture
const MOST_ROWS = 256;
const MARGIN = 0.08; // of a lane's height
const READY = "Start the microphone, or drop an audio file on this page.";
const MICROPHONE_FAULTS = {
    NotAllowedError: "The microphone was denied. Allow it in the site's settings, or open a file.",
    NotFoundError: "No microphone was found. Connect one, or open a file.",
    NotReadableError: "The microphone is in use by another program. Close that, or open a file.",
};

const element = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const sizeOf = ({ shape }) => shape.reduce((product, size) => product * size, 1);
const rounded = (value) => String(Number(value.toPrecision(3)));

function say(text, isFault = false) {
    element("status").textContent = text;
    element("status").classList.toggle("fault", isFault);
}

/** The recent frames of one signal, kept as the least and the greatest value of each row in each column. */
class Lane {
    constructor(title, frameSize, framesPerSecond, { isWave, ink }) {
        const figure = element("lane").content.cloneNode(true);
        figure.querySelector("span").textContent = title;
        this.readout = figure.querySelector("output");
        this.canvas = figure.querySelector("canvas");
        this.canvas.ariaLabel = title;
        element("lanes").append(figure);
        Object.assign(this, { frameSize, isWave, ink, rows: Math.min(frameSize, MOST_ROWS), frameCount: 0 });
        this.columnsPerFrame = COLUMNS / SHOWN_SECONDS / framesPerSecond;
        this.columns = new Map(); // by number
    }

    /** The number of the column that the next frame starts in. */
    get end() {
        return Math.floor(this.frameCount * this.columnsPerFrame);
    }

    add(values) {
        for (let start = 0; start < values.length; start += this.frameSize) {
            const first = this.end;
            this.frameCount++;
            for (let number = first; number < Math.max(this.end, first + 1); number++) {
                this.#join(number, values.subarray(start, start + this.frameSize));
            }
        }
        for (const number of this.columns.keys()) if (number < this.end - COLUMNS) this.columns.delete(number);
        if (values.length && this.frameSize === 1 && !this.isWave) this.latest = Number(values.at(-1));
    }

    #join(number, frame) {
        if (!this.columns.has(number)) {
            const filled = (value) => new Float32Array(this.rows).fill(value);
            this.columns.set(number, { low: filled(Infinity), high: filled(-Infinity) });
        }
        const { low, high } = this.columns.get(number);
        frame.forEach((each, index) => {
            const row = Math.floor((index * this.rows) / this.frameSize);
            const value = Number(each);
            if (!Number.isFinite(value)) return;
            low[row] = Math.min(low[row], value);
            high[row] = Math.max(high[row], value);
        });
    }

    /** Values that all lie from 0 to 1 are most likely probabilities. */
    #range() {
        let [least, most] = [Infinity, -Infinity];
        for (const { low, high } of this.columns.values()) {
            least = Math.min(least, ...low);
            most = Math.max(most, ...high);
        }
        const peak = Math.max(-least, most, 0.05);
        if (this.isWave) return [-peak, peak];
        if (least >= 0 && most <= 1) return [0, 1];
        return least < most ? [least, most] : [least - 1, most + 1];
    }

    /** `end` is the column at the right edge. */
    draw(end) {
        const { canvas } = this;
        canvas.width = canvas.clientWidth * devicePixelRatio;
        canvas.height = canvas.clientHeight * devicePixelRatio;
        const pen = canvas.getContext("2d");
        const [least, most] = this.#range();
        const share = (value) => (value - least) / (most - least);
        const x = (number) => ((number - end + COLUMNS) / COLUMNS) * canvas.width;
        const y = (value) => canvas.height * (1 - MARGIN - share(value) * (1 - 2 * MARGIN));
        const scale = `${rounded(least)} to ${rounded(most)}`;
        this.readout.textContent = this.latest === undefined ? scale : `${rounded(this.latest)}  ·  ${scale}`;

        pen.fillStyle = colour("--line");
        const perSecond = COLUMNS / SHOWN_SECONDS;
        for (let number = end - (end % perSecond); number > end - COLUMNS; number -= perSecond) {
            pen.fillRect(Math.round(x(number)), canvas.height * MARGIN, 1, canvas.height * (1 - 2 * MARGIN));
        }
        pen.fillStyle = pen.strokeStyle = colour(this.ink);
        if (this.isWave) this.#drawWave(pen, x, y);
        else if (this.rows <= MOST_LINES) this.#drawLines(pen, x, y, least);
        else this.#drawPicture(pen, x, share);
    }

    #drawWave(pen, x, y) {
        for (const [number, { low, high }] of this.columns) {
            pen.fillRect(x(number), y(high[0]), x(number + 1) - x(number) + 0.5, Math.max(y(low[0]) - y(high[0]), 1));
        }
    }

    #drawLines(pen, x, y, least) {
        const numbers = [...this.columns.keys()];
        pen.lineWidth = 2 * devicePixelRatio;
        pen.lineJoin = "round";
        for (let row = 0; row < this.rows; row++) {
            const line = new Path2D();
            for (const [number, { high }] of this.columns) line.lineTo(x(number), y(high[row]));
            pen.globalAlpha = 1 - row / (this.rows + 1);
            pen.stroke(line);
            if (this.rows > 1) continue;
            line.lineTo(x(numbers.at(-1)), y(least));
            line.lineTo(x(numbers[0]), y(least));
            pen.globalAlpha = 0.15;
            pen.fill(line);
        }
    }

    #drawPicture(pen, x, share) {
        if (!this.columns.size) return;
        const [first] = this.columns.keys();
        const picture = new ImageData(this.end + 1 - first, this.rows);
        for (const [number, { high }] of this.columns) {
            for (let row = 0; row < this.rows; row++) {
                picture.data[4 * ((this.rows - 1 - row) * picture.width + number - first) + 3] = 255 * share(high[row]);
            }
        }
        const mask = new OffscreenCanvas(picture.width, picture.height);
        const maskPen = mask.getContext("2d");
        maskPen.putImageData(picture, 0, 0);
        maskPen.globalCompositeOperation = "source-in";
        maskPen.fillStyle = pen.fillStyle;
        maskPen.fillRect(0, 0, mask.width, mask.height);
        const { height } = pen.canvas;
        pen.imageSmoothingEnabled = false;
        pen.drawImage(mask, x(first), height * MARGIN, x(this.end + 1) - x(first), height * (1 - 2 * MARGIN));
    }
}

function addField(title, properties) {
    const input = Object.assign(document.createElement("input"), properties);
    const label = document.createElement("label");
    label.append(...(properties.type === "checkbox" ? [input, ` ${title}`] : [title, input]));
    element("actions").append(label);
    return input;
}

class Page {
    constructor(model) {
        this.model = model;
        this.shown = Object.entries(model.outputs).filter(([, output]) => output.timeAxis !== null);
        this.controls = Object.entries(model.inputs)
            .filter(([, input]) => input.timeAxis === null)
            .map(([name, input]) => [name, input, addField(name, { value: "1", onchange: () => this.#setControls() })]);
        this.rateField = model.rate ? null : addField("Sample rate", { type: "number", value: USUAL_RATE });
        this.playable = this.shown.find(([, output]) => this.#isAudio(output))?.[0];
        this.listenField = this.playable === undefined ? null : addField("Play the result", { type: "checkbox" });
        this.session = null;
        this.#makeLanes(this.#rate);
    }

    get #rate() {
        return this.model.rate ?? Number(this.rateField.value);
    }

    #isAudio(output) {
        return output.dtype === "float32" && sizeOf(output) === this.model.hop && output.shape.includes(this.model.hop);
    }

    #makeLanes(rate) {
        element("lanes").replaceChildren();
        this.heard = new Lane("Sound", 1, rate, { isWave: true, ink: "--wave" });
        this.lanes = this.shown.map(([name, output]) => {
            const isWave = this.#isAudio(output);
            const frames = isWave ? this.model.hop : output.shape[output.timeAxis];
            return new Lane(name, sizeOf(output) / frames, (rate * frames) / this.model.hop, { isWave, ink: "--accent" });
        });
        this.draw();
    }

    draw() {
        for (const lane of [this.heard, ...this.lanes]) lane.draw(this.heard.end);
    }

    /** One number fills a control, and a list gives each element. */
    #controlValues() {
        const stream = this.model.stream();
        try {
            const pairs = this.controls.map(([name, input, field]) => {
                const view = stream.inputs[name];
                const numbers = field.value.split(",").map((text) => (text.trim() ? Number(text) : NaN));
                if (numbers.some(Number.isNaN) || ![1, view.length].includes(numbers.length)) {
                    throw new Error(`Give ${name} one number, or ${view.length} with commas between them.`);
                }
                const convert = input.dtype.endsWith("int64") ? BigInt : Number;
                return [name, view.map((_, index) => convert(numbers[index % numbers.length]))];
            });
            return Object.fromEntries(pairs);
        } finally {
            stream.close();
        }
    }

    #setControls() {
        try {
            this.session?.node?.setControls(this.#controlValues());
        } catch (error) {
            say(error.message, true);
        }
    }

    stop(text = READY, isFault = false) {
        const { context, node, tracks = [] } = this.session ?? {};
        this.session = null;
        node?.close();
        for (const track of tracks) track.stop();
        context?.close();
        element("stop").disabled = true;
        say(text, isFault);
    }

    /** `open` gives the node that the sound comes from. Whatever starts later takes over. */
    async #start(label, open, isFile) {
        this.stop("Starting…");
        const session = (this.session = {});
        try {
            if (!isSecureContext) throw new Error("Audio needs HTTPS, or a page on localhost.");
            const context = (session.context = new AudioContext({ sampleRate: this.#rate }));
            const isPlayed = Boolean(this.listenField?.checked);
            const source = await open(context, session);
            session.node = await this.model.audioNode(context, {
                controls: this.#controlValues(),
                play: isPlayed ? this.playable : null,
                onresults: (data) => this.#show(data),
                onerror: (error) => this.stop(`The model failed: ${error.message}`, true),
            });
            if (this.session !== session) return session.node.close();
            this.#makeLanes(context.sampleRate);
            source.connect(session.node).connect(context.destination);
            if (isFile && !isPlayed) source.connect(context.destination);
            source.start?.();
            element("stop").disabled = false;
            say(label);
            if (context.state === "suspended") addEventListener("click", () => context.resume(), { once: true });
        } catch (error) {
            if (this.session === session) this.stop(error.message, true);
        } finally {
            if (this.session !== session) session.tracks?.forEach((track) => track.stop());
        }
    }

    #show({ heard, results }) {
        this.heard.add(heard);
        this.shown.forEach(([name], number) => this.lanes[number].add(results[name]));
        this.frame ??= requestAnimationFrame(() => {
            this.frame = null;
            this.draw();
        });
    }

    listen() {
        const open = async (context, session) => {
            const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
            const media = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
                throw new Error(MICROPHONE_FAULTS[error.name] ?? `The microphone does not start: ${error.message}`);
            });
            session.tracks = media.getTracks();
            session.tracks[0].onended = () => this.stop("The microphone was disconnected.", true);
            return context.createMediaStreamSource(media);
        };
        return this.#start("Listening.", open, false);
    }

    play(file) {
        const open = async (context, session) => {
            const decoded = file.arrayBuffer().then((bytes) => context.decodeAudioData(bytes));
            const buffer = await decoded.catch(() => {
                throw new Error(`${file.name} is not audio that this browser can read. Try a WAV, MP3 or FLAC file.`);
            });
            const source = new AudioBufferSourceNode(context, { buffer });
            const finish = () => this.session === session && this.stop(`${file.name} has ended.`);
            source.onended = () => setTimeout(finish, 200); // the last results are still on their way
            return source;
        };
        return this.#start(`Playing ${file.name}.`, open, true);
    }
}

function showFacts(model) {
    document.title = element("name").textContent = model.name;
    if (model.hop === null) return;
    const length = (frames) => (model.rate ? `${rounded((1000 * frames) / model.rate)} ms` : `${frames} samples`);
    const facts = [`a step every ${length(model.hop)}`, `latency ${length(model.latency)}`];
    element("facts").textContent = [...(model.rate ? [`${model.rate / 1000} kHz`] : []), ...facts].join("  ·  ");
}

function connect(page) {
    element("microphone").onclick = () => page.listen();
    element("choose").onclick = () => element("file").click();
    element("stop").onclick = () => page.stop();
    element("file").onchange = ({ target }) => {
        if (target.files.length) page.play(target.files[0]);
        target.value = "";
    };
    element("microphone").disabled = element("choose").disabled = false;
    addEventListener("resize", () => page.draw());
    addEventListener("dragleave", () => document.body.classList.remove("dropping"));
    addEventListener("dragover", (event) => {
        event.preventDefault();
        document.body.classList.add("dropping");
    });
    addEventListener("drop", (event) => {
        event.preventDefault();
        document.body.classList.remove("dropping");
        const [file] = event.dataTransfer.files;
        if (file) page.play(file);
        else say("Drop an audio file.", true);
    });
}

try {
    const model = await load();
    showFacts(model);
    if (model.audioRefusal) throw new Error(`This page cannot run the model on sound: ${model.audioRefusal}.`);
    connect(new Page(model));
    say(READY);
} catch (error) {
    say(error.message, true);
}
