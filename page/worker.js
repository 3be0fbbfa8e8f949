// Runs the verifier off the page's thread, where a file can be read a piece at a time.
self.onmessage = async ({ data: { verifier, files } }) => {
  const reader = new FileReaderSync();
  const output = [];
  // The verifier's pointers arrive as signed integers.
  const memoryAt = (start, length) => new Uint8Array(instance.exports.memory.buffer, start >>> 0, length);
  const host = {
    file_size: (number) => files[number].size,
    file_read(number, offset, to, length) {
      try {
        const piece = new Uint8Array(reader.readAsArrayBuffer(files[number].slice(offset, offset + length)));
        memoryAt(to, piece.length).set(piece);
        return piece.length;
      } catch {
        return -1;
      }
    },
    output_write: (from, length) => output.push(new Blob([memoryAt(from, length)])),
  };
  let instance;
  try {
    ({ instance } = await WebAssembly.instantiate(verifier, { host }));
    self.postMessage({ status: instance.exports.run(), output });
  } catch (error) {
    self.postMessage({ error: String(error) });
  }
};
