// Runs the WebAssembly beside this file in a page, a worker, an AudioWorklet or Node. `description` precedes this text.

const WORD = 4;
const SMALLEST_BLOCK = 64;
const PAGE = 65536;
const POLL_MILLISECONDS = 30;

const product = (sizes) => sizes.reduce((total, size) => total * size, 1);

export class RingletError extends Error {
    name = "RingletError";
}

/** One argument of the model. In a stream, the size along its time axis is that of one step. */
class Port {
    constructor(argument, position) {
        Object.assign(this, argument, { position, label: JSON.stringify(argument.name) });
        this.Array = globalThis[argument.array];
        this.size = product(argument.shape);
        this.frames = argument.timeAxis === null ? 1 : argument.shape[argument.timeAxis];
        this.frameSize = this.size / this.frames;
        this.isStreamed = argument.timeAxis !== null;
    }

    /** Converts only where nothing but precision is lost. Whole numbers in place of floats are likely unscaled. */
    checked(value) {
        const isFloat = this.Array === Float32Array || this.Array === Float64Array;
        const kind = value?.[Symbol.toStringTag];
        const isList = Array.isArray(value) && value.every((number) => typeof number === "number");
        if (kind !== this.array && !(isFloat && (isList || kind === "Float32Array" || kind === "Float64Array"))) {
            throw new RingletError(`${this.label} must be a ${this.array}, not ${kind ?? typeof value}; convert it`);
        }
        if (this.varyingAxes.length) {
            this.shapeOf(value);
        } else if (this.isStreamed ? value.length % this.frameSize : value.length !== this.size) {
            const wanted = this.isStreamed ? `a multiple of ${this.frameSize}` : this.size;
            throw new RingletError(`the length of ${this.label} must be ${wanted}, not ${value.length}`);
        }
        return value;
    }

    /** Where sizes vary. If only one does, the length settles it. */
    shapeOf(value) {
        const [axis, ...others] = this.varyingAxes;
        if (!value.shape && others.length) throw new RingletError(`give the array for ${this.label} a \`shape\``);
        const shape = value.shape ?? this.shape.map((size, each) => (each === axis ? (value.length * size) / this.size : size));
        const isShape = Array.isArray(shape) && shape.length === this.shape.length;
        if (isShape && shape.every((size) => size >>> 0 === size) && product(shape) === value.length) return shape;
        throw new RingletError(`${value.length} elements do not fill the shape [${shape}] of ${this.label}`);
    }
}

const ports = description.arguments.map((argument, position) => new Port(argument, position));
const withRole = (...roles) => ports.filter((port) => roles.includes(port.role));
const given = withRole("input", "control");
const streamed = given.filter((port) => port.isStreamed);
const outputs = withRole("output");
const byName = (listed, value) => Object.fromEntries(listed.map((port) => [port.name, value(port)]));

function portNamed(listed, name, what) {
    const port = listed.find((each) => each.name === name);
    if (port) return port;
    const names = listed.map((each) => each.label).join(", ") || "none";
    throw new RingletError(`there is no ${what} ${JSON.stringify(name)}; the ${what}s are ${names}`);
}

/** The given arrays by port. Where only one input could be meant, it takes a bare array. */
function checkedInputs(inputs, candidates) {
    const isBare = ArrayBuffer.isView(inputs) || Array.isArray(inputs);
    if (isBare && candidates.length === 1) return new Map([[candidates[0], candidates[0].checked(inputs)]]);
    if (isBare || typeof inputs !== "object" || inputs === null) {
        throw new RingletError(`pass an object of arrays by name: ${given.map((port) => port.label).join(", ")}`);
    }
    const pairs = Object.entries(inputs).map(([name, value]) => [portNamed(given, name, "input"), value]);
    return new Map(pairs.map(([port, value]) => [port, port.checked(value)]));
}

/** An instance of the module, and the blocks of its memory. That only grows, which detaches all views of it. */
class Engine {
    #idleBlocks = new Map(); // by size
    #words = new Uint32Array(0);

    constructor(instance) {
        this.calls = instance.exports;
        this.calls._initialize();
        this.top = this.calls.memory.buffer.byteLength;
    }

    take(bytes) {
        const size = 2 ** Math.ceil(Math.log2(Math.max(bytes, SMALLEST_BLOCK)));
        const address = this.#idleBlocks.get(size)?.pop();
        if (address !== undefined) return { address, size };
        const missing = this.top + size - this.calls.memory.buffer.byteLength;
        try {
            if (missing > 0) this.calls.memory.grow(Math.ceil(missing / PAGE));
        } catch (cause) {
            throw new RingletError("there is not enough memory; pass less at a time, and close old streams", { cause });
        }
        this.top += size;
        return { address: this.top - size, size };
    }

    release(block) {
        if (!this.#idleBlocks.has(block.size)) this.#idleBlocks.set(block.size, []);
        this.#idleBlocks.get(block.size).push(block.address);
    }

    /** Calls a function that may take blocks, all of which are released afterwards. */
    withScratch(use) {
        const blocks = [];
        try {
            return use((bytes) => blocks[blocks.push(this.take(bytes)) - 1].address);
        } finally {
            for (const block of blocks) this.release(block);
        }
    }

    view(Type, address, length) {
        return new Type(this.calls.memory.buffer, address, length);
    }

    /** The element of a table of pointers or sizes. */
    word(table, position) {
        return this.#allWords()[table / WORD + position];
    }

    setWord(table, position, value) {
        this.#allWords()[table / WORD + position] = value;
    }

    #allWords() {
        if (!this.#words.length) this.#words = new Uint32Array(this.calls.memory.buffer);
        return this.#words;
    }

    /** Gives a call's result, unless that is a failure. An AudioWorklet has no TextDecoder. */
    check(result, room) {
        if (result >= 0) return result;
        const bytes = this.view(Uint8Array, this.calls.message(room) >>> 0);
        const text = bytes.subarray(0, bytes.indexOf(0));
        throw new RingletError(globalThis.TextDecoder ? new TextDecoder().decode(text) : String.fromCharCode(...text));
    }

    /**
     * Copies the inputs in, makes a call on tables of data, shapes and frames, and copies the outputs out.
     * `steps` is the room of each output.
     */
    transfer(inputs, steps, call) {
        return this.withScratch((take) => {
            // An input may be a view of this memory, which taking blocks would detach.
            const arrays = [...inputs].map(([port, array]) => [
                port,
                array.buffer === this.calls.memory.buffer ? array.slice() : array,
            ]);
            const [data, shapes, frames] = [0, 1, 2].map(() => take(WORD * ports.length));
            for (const table of [data, shapes, frames]) this.view(Uint32Array, table, ports.length).fill(0);
            const place = (port, length, shape) => {
                const address = take(length * port.Array.BYTES_PER_ELEMENT);
                this.setWord(data, port.position, address);
                this.setWord(frames, port.position, length / port.frameSize);
                if (port.varyingAxes.length) {
                    this.setWord(shapes, port.position, take(WORD * shape.length));
                    this.#shape(port, shapes).set(shape);
                }
                return address;
            };
            for (const [port, array] of arrays) {
                const address = place(port, array.length, port.varyingAxes.length && port.shapeOf(array));
                this.view(port.Array, address, array.length).set(array);
            }
            for (const port of outputs) place(port, port.size * (port.isStreamed ? steps : 1), port.shape);
            call(data, shapes, frames);
            return byName(outputs, (port) => {
                const copied = (length) => this.view(port.Array, this.word(data, port.position), length).slice();
                if (port.isStreamed) return copied(this.word(frames, port.position) * port.frameSize);
                if (!port.varyingAxes.length) return copied(port.size);
                const shape = [...this.#shape(port, shapes)];
                return Object.assign(copied(product(shape)), { shape });
            });
        });
    }

    #shape(port, shapes) {
        return this.view(Uint32Array, this.word(shapes, port.position), port.shape.length);
    }
}

const abandoned = globalThis.FinalizationRegistry && new FinalizationRegistry((release) => release());

/** One signal going through the model. */
class Stream {
    #engine;
    #room;
    #data; // the table of a step's arguments
    #shapes; // which has none
    #release;
    #views = ports.map(() => new Uint8Array(0));

    constructor(engine) {
        const blocks = [];
        const take = (bytes) => blocks[blocks.push(engine.take(bytes)) - 1].address;
        this.#engine = engine;
        this.#release = releaser(engine, blocks);
        abandoned?.register(this, this.#release, this);
        this.#room = take(engine.calls.roomBytes());
        this.#data = take(WORD * ports.length);
        this.#shapes = take(WORD * ports.length);
        engine.view(Uint32Array, this.#shapes, ports.length).fill(0);
        for (const port of ports) {
            const length = port.size * (port.role === "output" ? description.maxSteps : 1);
            const address = port.isStreamed ? take(length * port.Array.BYTES_PER_ELEMENT) : 0;
            if (address) engine.view(Uint8Array, address, length * port.Array.BYTES_PER_ELEMENT).fill(0);
            engine.setWord(this.#data, port.position, address);
        }
        this.inputs = this.#viewsOf(given);
        this.outputs = this.#viewsOf(outputs.filter((port) => port.isStreamed));
        this.reset();
    }

    #viewsOf(listed) {
        const properties = byName(listed, (port) => ({ enumerable: true, get: () => this.#view(port) }));
        return Object.defineProperties({}, properties);
    }

    #view(port) {
        const engine = this.#open();
        if (port.varyingAxes.length) throw new RingletError(`the sizes of ${port.label} vary, so set it in a push`);
        const isControl = !port.isStreamed;
        const address = isControl
            ? engine.calls.control(this.#room, port.position) >>> 0
            : engine.word(this.#data, port.position);
        if (!this.#views[port.position].length) {
            const length = port.size * (port.role === "output" ? description.maxSteps : 1);
            this.#views[port.position] = engine.view(port.Array, address, length);
        }
        return this.#views[port.position];
    }

    #open() {
        if (!this.#engine) throw new RingletError("the stream is closed; make another with model.stream()");
        return this.#engine;
    }

    step() {
        const engine = this.#open();
        return engine.check(engine.calls.step(this.#room, this.#data, this.#shapes), this.#room);
    }

    push(inputs) {
        const arrays = checkedInputs(inputs, streamed);
        const hops = streamed.map((port) => Math.floor((arrays.get(port)?.length ?? 0) / port.size));
        const results = this.#advance(arrays, Math.max(...hops) + description.pushSteps, false);
        for (const port of outputs) if (!port.isStreamed) results[port.name] = new port.Array(0);
        return results;
    }

    flush() {
        return this.#advance(new Map(), description.flushSteps, true);
    }

    #advance(arrays, steps, isFlush) {
        const engine = this.#open();
        return engine.transfer(arrays, steps, (data, shapes, frames) => {
            engine.check(engine.calls.advance(this.#room, data, shapes, frames, isFlush), this.#room);
        });
    }

    reset() {
        const engine = this.#open();
        engine.check(engine.calls.start(this.#room), this.#room);
    }

    getState(name) {
        return this.#copyState(portNamed(withRole("state"), name, "state"));
    }

    setState(name, value) {
        const port = portNamed(withRole("state"), name, "state");
        this.#copyState(port, port.checked(value).slice());
    }

    #copyState(port, value) {
        const engine = this.#open();
        if (port.varyingAxes.length) throw new RingletError(`${port.label} grows, so copy it with save and restore`);
        return engine.withScratch((take) => {
            const address = take(port.size * port.Array.BYTES_PER_ELEMENT);
            const view = engine.view(port.Array, address, port.size);
            if (value) view.set(value);
            engine.check(engine.calls.copyState(this.#room, port.position, address, Boolean(value)), this.#room);
            return view.slice();
        });
    }

    save() {
        const engine = this.#open();
        return engine.withScratch((take) => {
            const size = take(WORD);
            const bytes = take(engine.calls.savedBytes());
            engine.setWord(size, 0, engine.calls.savedBytes());
            engine.check(engine.calls.save(this.#room, bytes, size), this.#room);
            return engine.view(Uint8Array, bytes, engine.word(size, 0)).slice();
        });
    }

    restore(saved) {
        if (saved?.[Symbol.toStringTag] !== "Uint8Array") throw new RingletError("pass the Uint8Array that save gave");
        const engine = this.#open();
        engine.withScratch((take) => {
            const bytes = take(saved.length);
            engine.view(Uint8Array, bytes, saved.length).set(saved);
            engine.check(engine.calls.restore(this.#room, bytes, saved.length), this.#room);
        });
    }

    close() {
        abandoned?.unregister(this);
        this.#release();
        this.#engine = null;
    }
}

/** Made out here so that it holds no reference to the stream. A second call does nothing. */
function releaser(engine, blocks) {
    return () => blocks.splice(0).forEach((block) => engine.release(block));
}

const describe = ({ dtype, shape, timeAxis }) => ({ dtype, shape: [...shape], timeAxis });

export class Model {
    static exportName = description.name;
    #engine;

    /** Needs no waiting, as in an AudioWorklet's constructor. Elsewhere, use `load`. */
    constructor(module, instance = new WebAssembly.Instance(module)) {
        this.#engine = new Engine(instance);
        const { name, rate, hop, latency, startupLatency, minLength, maxLength, maxSteps } = description;
        Object.assign(this, { module, name, rate, hop, latency, startupLatency, minLength, maxLength, maxSteps });
        this.inputs = byName(given, describe);
        this.outputs = byName(outputs, describe);
        this.states = byName(withRole("state"), describe);
    }

    stream() {
        if (this.hop === null) throw new RingletError("the model is not streamed; call run, or export it with --hop");
        return new Stream(this.#engine);
    }

    run(inputs) {
        if (this.hop !== null) throw new RingletError("the model is streamed; push to model.stream()");
        const engine = this.#engine;
        const arrays = checkedInputs(inputs, given);
        const missing = given.filter((port) => !arrays.has(port)).map((port) => port.label);
        if (missing.length) throw new RingletError(`these inputs are missing: ${missing.join(", ")}`);
        return engine.transfer(arrays, 1, (data, shapes) =>
            engine.withScratch((take) => {
                const room = take(engine.calls.roomBytes());
                engine.check(engine.calls.run(room, data, shapes), room);
            }),
        );
    }

    /** Why the model cannot listen to a microphone, or null if it can. */
    get audioRefusal() {
        if (this.hop === null) return "the model is not streamed; export it with --time and --hop";
        const [first] = streamed;
        const varying = given.find((port) => port.varyingAxes.length);
        if (varying) return `the sizes of ${varying.label} vary; export it with a fixed --shape`;
        if (streamed.length === 1 && first.frameSize === 1 && first.dtype === "float32") return null;
        const shapes = streamed.map((port) => `${port.label} takes frames of ${port.frameSize} ${port.dtype}`);
        return `${shapes.join(" and ")}, and audio is one float32 at a time; put the features' extraction in the model`;
    }

    async audioNode(context, { controls = {}, play = null, onresults = () => {}, onerror = console.error } = {}) {
        if (this.audioRefusal) throw new RingletError(this.audioRefusal);
        if (this.rate && context.sampleRate !== this.rate) {
            throw new RingletError(`the model needs ${this.rate} Hz; use new AudioContext({ sampleRate: ${this.rate} })`);
        }
        if (play !== null) {
            const port = portNamed(outputs, play, "output");
            const isAudio = port.isStreamed && port.size === this.hop && port.dtype === "float32";
            if (!isAudio) throw new RingletError(`${port.label} does not have a sample for each one heard`);
        }
        for (const port of withRole("control")) {
            if (!Object.hasOwn(controls, port.name)) throw new RingletError(`give ${port.label} in \`controls\``);
        }
        checkedControls(controls);
        await context.audioWorklet.addModule(new URL("./model-worklet.mjs", import.meta.url));
        const node = new AudioWorkletNode(context, `ringlet-${Model.exportName}`, {
            channelCount: 1,
            channelCountMode: "explicit",
            outputChannelCount: [1],
            processorOptions: { module: this.module, controls, play },
        });
        // Posting from `process` would allocate, so the results are asked for.
        const poll = () => node.port.postMessage({ isPoll: true });
        node.port.onmessage = ({ data }) => {
            if (data.failure) return onerror(new RingletError(data.failure));
            setTimeout(poll, POLL_MILLISECONDS);
            if (data.heard.length) onresults(data);
        };
        node.setControls = (values) => node.port.postMessage({ controls: checkedControls(values) });
        node.close = () => {
            node.port.onmessage = null;
            node.port.postMessage({ isClosed: true });
            node.disconnect();
        };
        poll();
        return node;
    }
}

function checkedControls(values) {
    for (const [name, value] of Object.entries(values)) portNamed(withRole("control"), name, "control").checked(value);
    return values;
}

async function bytesAt(url) {
    if (url.protocol === "file:" && globalThis.process?.versions?.node) {
        const files = await import(/* webpackIgnore: true */ /* @vite-ignore */ "node:fs/promises");
        return files.readFile(url);
    }
    const response = await fetch(url);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return response.arrayBuffer();
}

export default async function load(source) {
    if (source === undefined && !globalThis.fetch) {
        throw new RingletError("an AudioWorklet cannot fetch; send it model.module, and pass that to load");
    }
    try {
        source ??= new URL("./model.wasm", import.meta.url);
        if (typeof source === "string") source = new URL(source, globalThis.location?.href ?? import.meta.url);
        if (globalThis.URL && source instanceof URL) source = await bytesAt(source);
        const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(source);
        return new Model(module, await WebAssembly.instantiate(module));
    } catch (cause) {
        const remedy = "it needs the exported .wasm file, and WebAssembly with SIMD";
        throw new RingletError(`cannot load ${description.name}: ${cause.message}; ${remedy}`, { cause });
    }
}
