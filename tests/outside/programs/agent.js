// An agent on OpenAI's official SDK, which knows nothing of Stepseal. Its arguments are a model and "stream".
const OpenAI = require("openai");

async function ask(client, request) {
  if (!process.argv.includes("stream")) {
    return (await client.chat.completions.create(request)).choices[0].message;
  }
  const stream = client.chat.completions.stream(request);
  for await (const chunk of stream) console.log(JSON.stringify(chunk));
  return stream.finalMessage();
}

async function main() {
  const client = new OpenAI({ maxRetries: 0 });
  const messages = [
    { role: "system", content: "Be brief." },
    { role: "user", content: "Is it sunny?" },
  ];
  const tools = [{ type: "function", function: { name: "weather", parameters: {} } }];
  for (;;) {
    const answer = await ask(client, { model: process.argv[2], messages, tools });
    console.log(JSON.stringify(answer));
    if (!answer.tool_calls) return;
    messages.push(answer);
    for (const call of answer.tool_calls) {
      const content = `Sunny in ${JSON.parse(call.function.arguments).city}`;
      messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

main().catch((error) => {
  console.log(error.message);
  process.exitCode = error.status ? 7 : 8;
});
