// Runs the worklet of stream_cases.CAUSAL as a browser would. It must play and report the stream's results exactly, and
// `process` must not allocate. Needs --expose-gc.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { getHeapSpaceStatistics } from "node:v8";

const BLOCK = 128;
let Processor;
const posted = [];
globalThis.sampleRate = 16000;
globalThis.registerProcessor = (_, type) => (Processor = type);
globalThis.AudioWorkletProcessor = class {
    port = { postMessage: (message) => posted.push(message) };
};
await import(pathToFileURL(`${process.argv[2]}/model-worklet.mjs`));
const model = await (await import(pathToFileURL(`${process.argv[2]}/model.mjs`))).default();
const processor = new Processor({ processorOptions: { module: model.module, controls: {}, play: "y" } });

const signal = Float32Array.from({ length: 600 * BLOCK }, (_, index) => Math.sin(index ** 1.3 / 50));
const played = new Float32Array(signal.length);
for (let start = 0; start < signal.length; start += BLOCK) {
    processor.process([[signal.subarray(start, start + BLOCK)]], [[played.subarray(start, start + BLOCK)]]);
    if (start % (200 * BLOCK) === 0) processor.port.onmessage({ data: { isPoll: true } });
}
processor.port.onmessage({ data: { isPoll: true } });
const expected = model.stream().push(signal).y;
const joined = (pick) => Float32Array.from(posted.flatMap((message) => [...pick(message)]));
assert.deepEqual(joined((message) => message.heard), signal);
assert.deepEqual(joined((message) => message.results.y), expected);
assert.deepEqual(played.subarray(model.hop - 1), expected.subarray(0, signal.length - model.hop + 1));

const [inputs, outputs] = [[[signal.slice(0, BLOCK)]], [[new Float32Array(BLOCK)]]];
const youngBytes = () => getHeapSpaceStatistics().find((space) => space.space_name === "new_space").space_used_size;
function allocatedBy(blocks) {
    globalThis.gc();
    const before = youngBytes();
    for (let block = 0; block < blocks; block++) processor.process(inputs, outputs);
    return youngBytes() - before;
}
const least = Math.min(...Array.from({ length: 6 }, () => allocatedBy(2000)));
assert.ok(least >= 0 && least < 8000, `${least} bytes, where one object in each step would take more`);

processor.port.onmessage({ data: { isPoll: true } });
assert.ok(posted.at(-1).lostSteps > 0 && posted.at(-1).heard.length === posted.at(-1).results.y.length);
