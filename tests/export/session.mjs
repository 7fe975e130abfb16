// Runs a script of calls on the package in a folder. Both it and the answers are JSON, on the standard streams.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { default: load } = await import(pathToFileURL(`${process.argv[2]}/model.mjs`));
const model = await load();
let stream = model.hop === null ? null : model.stream();

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
const decoded = ([type, text, shape]) =>
    Object.assign(new globalThis[type](new Uint8Array(Buffer.from(text, "base64")).buffer), { shape });
const encoded = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength).toString("base64");

const calls = {
    c: (inputs) => model.run(inputs),
    p: (inputs) => stream.push(inputs),
    f: () => stream.flush(),
    r: () => stream.reset(),
    s(inputs) {
        for (const [name, array] of Object.entries(inputs)) stream.inputs[name].set(array);
        const steps = stream.step();
        return mapValues(stream.outputs, (view) => view.slice(0, (view.length / model.maxSteps) * steps));
    },
    h() {
        const next = model.stream();
        next.restore(stream.save());
        stream.close();
        stream = next;
    },
};

const script = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(script.map(([letter, inputs]) => mapValues(calls[letter](mapValues(inputs, decoded)) ?? {}, encoded))));
