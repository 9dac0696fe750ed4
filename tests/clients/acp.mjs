// Plays an ACP editor, such as Zed, for one prompt. It prints what the editor saw, as JSON.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { client, ndJsonStream } from '@agentclientprotocol/sdk';

const { prompts, sessionId, mcpServers = [] } = JSON.parse(process.argv[2]);
const seen = { approvals: [], replayed: [], turns: [] };
let updates = seen.replayed;

const program = fileURLToPath(new URL('node_modules/.bin/codex-acp', import.meta.url));
const adapter = spawn(program, { stdio: ['pipe', 'pipe', 'inherit'] });
const editor = client({ name: 'editor' })
  .onNotification('session/update', ({ params }) => void updates.push(params.update))
  .onRequest('session/request_permission', ({ params: { toolCall, options } }) => {
    seen.approvals.push(toolCall);
    const { optionId } = options.find((option) => option.kind === 'allow_once');
    return { outcome: { outcome: 'selected', optionId } };
  });
const stream = ndJsonStream(Writable.toWeb(adapter.stdin), Readable.toWeb(adapter.stdout));

async function converse(agent) {
  await agent.request('initialize', { protocolVersion: 1, clientCapabilities: {} });
  const place = { cwd: process.cwd(), mcpServers };
  if (sessionId) {
    seen.listed = (await agent.request('session/list', { cwd: place.cwd })).sessions;
    await agent.request('session/load', { sessionId, ...place });
  }
  seen.sessionId = sessionId ?? (await agent.request('session/new', place)).sessionId;
  for (const text of prompts) {
    updates = [];
    const prompt = [{ type: 'text', text }];
    const { stopReason } = await agent.request('session/prompt', { sessionId: seen.sessionId, prompt });
    seen.turns.push({ stopReason, updates });
  }
}

try {
  await editor.connectWith(stream, converse);
  console.log(JSON.stringify(seen));
} finally {
  adapter.stdin.end();
  await once(adapter, 'exit');
}
