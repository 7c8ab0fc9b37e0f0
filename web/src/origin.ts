// Where the bundles come from: the page itself, or the server that follows the capture.
import { type Bundle, parseBundle } from "./bundle";

export const isServed = document.getElementById("bundle") === null;
let version = "";

async function ask(path: string): Promise<Response> {
  const response = await fetch(path).catch(() => {
    throw new Error("dowse view has ended. Start it again, and open the new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function embedded(name: string): ArrayBuffer {
  const text = atob(document.getElementById(name)?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes.buffer;
}

export async function load(name: "bundle" | "baseline"): Promise<Bundle | undefined> {
  const response = isServed ? await ask(name) : undefined;
  version = response?.headers.get("Dowse-Version") ?? version;
  const bytes = response ? await response.arrayBuffer() : embedded(name);
  return bytes.byteLength > 0 ? parseBundle(bytes) : undefined;
}

export async function hasChanged(): Promise<boolean> {
  return ![version, "none"].includes(await (await ask("version")).text());
}

export async function sourceOf(file: string): Promise<string[]> {
  const response = await ask(`source?${new URLSearchParams({ file }).toString()}`);
  const reply = (await response.json()) as { text?: string; error?: string };
  if (reply.text === undefined) throw new Error(reply.error);
  return reply.text.replace(/^\uFEFF/, "").split(/\r\n|\r|\n/);
}
