// Wrong calls on the package of stream_cases.STATEFUL are refused and change nothing. Views outlive growth of the memory.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

const { default: load, RingletError } = await import(pathToFileURL(`${process.argv[2]}/model.mjs`));
const model = await load();
const stream = model.stream();
const refused = (call, message) => assert.throws(call, (error) => error instanceof RingletError && message.test(error.message));

assert.deepEqual(WebAssembly.Module.imports(model.module), []);
refused(() => stream.step(), /'gain' was never set/);
stream.push({ x: [1, 2, 3], gain: new Float64Array([0.5]) });
const saved = stream.save();
refused(() => stream.push({ z: [1] }), /no input "z"; the inputs are "x", "gain"/);
refused(() => stream.push({ x: new Int16Array(4) }), /must be a Float32Array, not Int16Array/);
refused(() => stream.push({ x: [1, 2], gain: [1, 2] }), /length of "gain" must be 1, not 2/);
refused(() => stream.push({ x: ["1"] }), /must be a Float32Array/);
refused(() => stream.push(null), /pass an object/);
refused(() => stream.restore(saved.subarray(1)), /not a saved stream/);
refused(() => stream.restore("text"), /pass the Uint8Array/);
refused(() => stream.getState("x"), /no state "x"/);
refused(() => model.run({}), /is streamed/);
assert.deepEqual(stream.save(), saved);

stream.setState("h", [1, 2, 3]);
assert.deepEqual(stream.getState("h"), new Float32Array([1, 2, 3]));

const twin = model.stream();
twin.restore(stream.save());
stream.inputs.x.set([4, 5]);
assert.equal(model.stream().push({ x: new Float32Array(400000), gain: [1] }).y.length, 200000 * 6);
assert.deepEqual(stream.push(stream.inputs.x), twin.push([4, 5]));

stream.flush();
refused(() => stream.push([1]), /was flushed; reset/);
stream.close();
stream.close();
refused(() => stream.reset(), /closed/);
await assert.rejects(load(new Uint8Array(8)), /cannot load model/);
await assert.rejects(load("./absent.wasm"), /cannot load model/);
