// Pasted, dropped and chosen images, made small enough to send.

import { post } from "./host";

// The server would scale a larger one again.
const LONGEST_SIDE = 2000;
const BYTES_LIMIT = 20 << 20;

export function attachImages(files: FileList | null | undefined): void {
  const images = [...(files ?? [])].filter((file) => file.type.startsWith("image/"));
  for (const file of images) {
    toDataUrl(file).then(
      (url) => post({ type: "attach", input: { type: "image", url } }),
      (error: unknown) =>
        post({
          type: "complain",
          text: `${file.name} was not attached: ${(error as Error).message}`,
        }),
    );
  }
}

async function toDataUrl(file: File): Promise<string> {
  if (file.size > BYTES_LIMIT) throw new Error("it is over 20 MB.");
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL(file.type === "image/jpeg" ? "image/jpeg" : "image/png");
}
