// Which of the paths in the text name something. They are put to the host in batches.

import { useEffect, useState } from "preact/hooks";

import { post } from "./host";

// A path that is being streamed changes before it is worth asking about.
const BATCH_MS = 150;

const listeners = new Set<{ path: string; found: () => void }>();
const unasked = new Set<string>();

export function useExists(path: string): boolean {
  const [existing, setExisting] = useState<string | null>(null);
  useEffect(() => {
    const listener = { path, found: () => setExisting(path) };
    listeners.add(listener);
    if (unasked.size === 0) setTimeout(ask, BATCH_MS);
    unasked.add(path);
    return () => listeners.delete(listener);
  }, [path]);
  return existing === path;
}

export function noteExisting(paths: string[]): void {
  for (const { path, found } of listeners) if (paths.includes(path)) found();
}

function ask(): void {
  post({ type: "findPaths", paths: [...unasked] });
  unasked.clear();
}
