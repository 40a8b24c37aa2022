// The parts of a plan that the page reads. A field that a plan saved by an earlier release lacks is optional.

type Strings = Record<string, string>;
type Child = Node | string;

interface Reason { code: string; message: string; hint: string }
interface GroupRefusal { nodeGroup: string; reasons: Reason[] }
interface Rejection { pods: string[]; message: string; omittedGroups: number; nodeGroups: GroupRefusal[] }
interface Explanation { pod: string; message: string; nodeGroups: (GroupRefusal & { code: string; message: string })[] }
interface Reservation { kind: string; name: string; code: string; message: string; nodeGroups?: GroupRefusal[] }
interface NewNode { zone?: string; pods: string[]; reservedFor?: string[]; requested: Strings }
interface ScaleUp { nodeGroup: string; from: number; to: number; nodes: NewNode[] }
interface Kept { node: string; nodeGroup: string; code: string; message: string }
interface Unneeded { node: string; nodeGroup: string; removableAt?: string; hourlySaving?: number }
interface Removal { node: string; nodeGroup: string; message?: string; moves: { pod: string; node: string }[] }

interface Template {
  labels: Strings;
  taints: { key: string; value?: string; effect: string }[];
  allocatable: Strings;
  volumeLimits: Record<string, number>;
  devices?: { driver: string; count: number; source: string }[];
  zones: string[];
  daemons: string[];
  hourlyCost: number;
  price?: { source: string; asOf?: string; isEstimate: boolean };
  sources: Strings;
}

interface Group {
  name: string;
  minSize: number;
  maxSize: number;
  targetSize: number;
  members?: { outdated?: number };
  backoff?: { code: string; message: string; until: string };
  template?: Template;
}

interface Consolidation {
  hourlySaving: number;
  isEstimate: boolean;
  savings: { replacement: { hourlySaving?: number; evictions?: number }; message: string }[];
  blocked: Kept[];
  notJudged: number;
}

interface Plan {
  scaleUps: ScaleUp[];
  fitsExisting: { pod: string; node: string }[];
  fitsUpcoming: { pod: string; nodeGroup: string; node?: string }[];
  rejections: Rejection[];
  ignored: { pod: string; code: string }[];
  warnings: { code: string; message: string }[];
  nodeGroups: Group[];
  scaleDown: { removals: Removal[]; unneeded: Unneeded[]; hourlySaving?: number; kept: Kept[]; replacements?: { code: string; message: string }[] };
  consolidation?: Consolidation;
  reservations?: Reservation[];
  explanations?: Explanation[];
  summary: { addedNodes: number; addedHourlyCost: number; pendingPods: number; rejectedPods: number };
}

/** `notes` tell what was assumed about the files. A plan that was not made from files just now has none. */
interface Loaded { plan: Plan; notes?: string[] }
