// The page's copy of the host's state. A row that did not change keeps its identity, and so is not
// drawn again.

import type {
  AgentWork,
  Chip,
  DraftText,
  Row,
  Suggestion,
  Update,
  ViewState,
} from "../shared/state";
import { paragraphs } from "../shared/words";

export interface Page {
  state: ViewState | null;
  rows: Row[];
  agents: Record<string, AgentWork>;
  /** Counts the transcripts shown, so that each starts with its own folds and scroll position. */
  generation: number;
  draft: DraftText;
  chips: Chip[];
  suggestions: { word: string; items: Suggestion[] };
  focusRequests: number;
}

export const emptyPage: Page = {
  state: null,
  rows: [],
  agents: {},
  generation: 0,
  draft: { key: "", text: "", returns: 0 },
  chips: [],
  suggestions: { word: "", items: [] },
  focusRequests: 0,
};

export function updated(page: Page, update: Update): Page {
  switch (update.type) {
    case "state": {
      // The roots are a context of every row that shows a path.
      const roots = page.state?.roots;
      const same = roots?.join("\0") === update.state.roots.join("\0");
      return { ...page, state: same ? { ...update.state, roots } : update.state };
    }
    case "rows": {
      const rows = update.reset ? [] : [...page.rows];
      for (const row of update.rows) rows[row.index] = row;
      const agents = update.reset ? {} : page.agents;
      return { ...page, rows, agents, generation: page.generation + Number(update.reset) };
    }
    case "agents":
      return { ...page, agents: { ...page.agents, ...update.works } };
    case "draft":
      return { ...page, draft: update.draft };
    case "returned": {
      const { key, text, returns } = page.draft;
      return {
        ...page,
        draft: { key, text: paragraphs([update.text, text]), returns: returns + 1 },
      };
    }
    case "chips":
      return { ...page, chips: update.chips };
    case "suggestions":
      return { ...page, suggestions: { word: update.word, items: update.suggestions } };
    case "focus":
      return { ...page, focusRequests: page.focusRequests + 1 };
  }
}
