// Times the package in a folder beside onnxruntime-web, and prints the median microseconds of each as JSON.
// The folder also holds peer.onnx, and job.json with the inputs of both and the outputs that they must give.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [folder, modules, seconds] = process.argv.slice(2);
const job = JSON.parse(readFileSync(`${folder}/job.json`, "utf8"));
const ort = createRequire(`${modules}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
const session = await ort.InferenceSession.create(readFileSync(`${folder}/peer.onnx`), { logSeverityLevel: 3 });
const tensor = ({ dtype, values, shape }) =>
    new ort.Tensor(dtype, dtype === "int64" ? BigInt64Array.from(values, BigInt) : Float32Array.from(values), shape);
const feeds = Object.fromEntries(Object.entries(job.feeds).map(([name, each]) => [name, tensor(each)]));

const stream = (await (await import(pathToFileURL(`${folder}/model.mjs`))).default()).stream();
const [pushed, flushed] = [stream.push(Float32Array.from(job.signal)), stream.flush()];
for (const [name, expected] of Object.entries(job.sums)) {
    const sum = [...pushed[name], ...flushed[name]].reduce((total, value) => total + Math.abs(value), 0);
    if (!(Math.abs(sum - expected) <= 1e-3 * expected)) throw new Error(`${name} sums to ${sum}, not ${expected}`);
}
stream.reset();

const hop = Float32Array.from(job.hop);
const ways = {
    push: (count) => {
        while (count--) stream.push(hop);
    },
    step: (count) => {
        for (const view = stream.inputs[job.name]; count--; stream.step()) view.set(hop);
    },
    peer: async (count) => {
        while (count--) await session.run(feeds);
    },
};
const times = { push: [], step: [], peer: [] };
const start = performance.now();
while (performance.now() - start < 6000 * seconds) {
    for (const [name, run] of Object.entries(ways)) {
        const count = Math.ceil(10000 / (times[name].at(-1) ?? 10000));
        const before = performance.now();
        await run(count);
        times[name].push((1000 * (performance.now() - before)) / count);
    }
}
// The first half lets the engine optimise both.
const median = (all) => all.slice(all.length / 2).sort((a, b) => a - b)[Math.floor(all.length / 4)];
console.log(JSON.stringify(Object.fromEntries(Object.entries(times).map(([name, all]) => [name, median(all)]))));
