// Turns through OpenAI's TypeScript SDK. It prints what the program saw, as JSON.
import { Codex } from '@openai/codex-sdk';

const { executable, baseUrl, image, schema, outside } = JSON.parse(process.argv[2]);
const codex = new Codex({ codexPathOverride: executable, baseUrl, apiKey: 'sk-of-the-program' });
const seen = { streamed: [] };

const thread = codex.startThread({
  model: 'gpt-5.5',
  sandboxMode: 'workspace-write',
  modelReasoningEffort: 'low',
  networkAccessEnabled: false,
  webSearchMode: 'disabled',
  approvalPolicy: 'never',
});
seen.first = await thread.run('Leave your mark.');
seen.threadId = thread.id;

const resumed = codex.resumeThread(thread.id, { modelReasoningEffort: 'high' });
const input = [{ type: 'text', text: 'Name this.' }, { type: 'local_image', path: image }];
for await (const event of (await resumed.runStreamed(input, { outputSchema: schema })).events) {
  seen.streamed.push(event);
}

const refusal = (options) => codex.startThread(options).run('Go.').catch((error) => error.message);
seen.failed = await refusal({});
seen.outside = await refusal({ workingDirectory: outside });
console.log(JSON.stringify(seen));
