export class RingletError extends Error {}

/** In a stream, the size along the time axis is that of one step. A size that varies is the largest. */
export interface Description {
    dtype: string;
    shape: number[];
    timeAxis: number | null;
}

/** Arrays are dense and in row-major order, with as many frames along the time axis as a call takes or gives. */
export interface Stream {
    /** Feeds any number of frames and sets any controls. Where one input is streamed, it also takes a bare array. */
    push(inputs: Partial<Inputs> | Inputs[keyof Inputs]): Outputs;
    /** Ends the signal, and gives the remaining outputs. */
    flush(): Outputs;
    /** Goes back to the start. Controls must be set again. */
    reset(): void;
    /** Views of the next hop and of the controls. Fetch them before each use; doing so counts as setting a control. */
    readonly inputs: Readonly<Inputs>;
    /** Views whose start holds the last step's results. */
    readonly outputs: Readonly<Outputs>;
    /** Runs the hop in `inputs` without allocating, and gives how many steps' results `outputs` holds. */
    step(): number;
    getState<Name extends keyof States>(name: Name): States[Name];
    setState<Name extends keyof States>(name: Name, value: States[Name]): void;
    save(): Uint8Array;
    restore(saved: Uint8Array): void;
    /** Frees the stream's memory now, rather than when it is collected. */
    close(): void;
}

export interface AudioResults {
    /** The samples since the last results. */
    heard: Float32Array;
    /** The new frames of each streamed output, one after another. */
    results: Outputs;
    /** How many steps have been dropped so far, because they waited for more than four seconds. */
    lostSteps: number;
}

export interface AudioOptions {
    controls?: Partial<Inputs>;
    /** The output that becomes the node's own. Without one, the node is silent. */
    play?: keyof Outputs | null;
    onresults?(results: AudioResults): void;
    onerror?(error: RingletError): void;
}

export interface ModelNode extends AudioWorkletNode {
    setControls(controls: Partial<Inputs>): void;
    close(): void;
}

export class Model {
    constructor(module: WebAssembly.Module);
    readonly module: WebAssembly.Module;
    readonly name: string;
    readonly inputs: Record<keyof Inputs, Description>;
    readonly outputs: Record<keyof Outputs, Description>;
    readonly states: Record<keyof States, Description>;
    /** Frames of the first input in a second, if that is known. */
    readonly rate: number | null;
    /** Null unless the model is streamed. The lengths count frames of the first input. */
    readonly hop: number | null;
    readonly latency?: number;
    readonly startupLatency?: number;
    readonly minLength?: number;
    readonly maxLength: number | null;
    /** The most that `step` gives. */
    readonly maxSteps?: number;
    /** Why `audioNode` would refuse the model, or null. */
    readonly audioRefusal: string | null;
    stream(): Stream;
    /** One call of a model that is not streamed. */
    run(inputs: Inputs | Inputs[keyof Inputs]): Outputs;
    /** A node that runs a stream of the model on the audio thread. */
    audioNode(context: BaseAudioContext, options?: AudioOptions): Promise<ModelNode>;
}

/** Without a source, it loads the .wasm file beside this module. An AudioWorklet must be given `model.module`. */
export default function load(source?: string | URL | BufferSource | WebAssembly.Module): Promise<Model>;
