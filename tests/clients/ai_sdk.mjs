// One prompt through the AI SDK's provider. It prints what the program saw, as JSON.
import { streamText } from 'ai';
import { createCodexAppServer } from 'ai-sdk-provider-codex-cli';

const { executable, prompt, threadId } = JSON.parse(process.argv[2]);
const seen = { approvals: [], tools: [], warnings: [] };
const complain = (message) => seen.warnings.push(message);

const provider = createCodexAppServer({
  defaultSettings: {
    codexPath: executable,
    cwd: process.cwd(),
    approvalPolicy: 'on-request',
    sandboxPolicy: 'workspace-write',
    connectionTimeoutMs: 90_000,
    requestTimeoutMs: 90_000,
    // The provider drops a message that it cannot validate, and says so only here.
    logger: { debug() {}, info() {}, warn: complain, error: complain },
    serverRequests: {
      async onCommandExecutionApproval({ params }) {
        seen.approvals.push(params.command);
        return { decision: 'accept' };
      },
    },
  },
});

try {
  const result = streamText({
    model: provider('gpt-5.5'),
    prompt,
    providerOptions: { 'codex-app-server': threadId ? { threadId } : { threadMode: 'persistent' } },
  });
  for await (const part of result.stream) {
    if (part.type === 'error') throw part.error;
    if (part.type === 'tool-result') seen.tools.push(part.output);
  }
  const step = await result.finalStep;
  seen.text = step.text;
  seen.inputTokens = step.usage.inputTokens;
  seen.threadId = step.providerMetadata['codex-app-server'].threadId;
  console.log(JSON.stringify(seen));
} finally {
  await provider.close();
}
