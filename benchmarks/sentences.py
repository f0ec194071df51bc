"""The sentences that `discover` keeps on simulated worlds whose tables and columns have awkward names.

    python benchmarks/sentences.py --seed 0                          # the names that the wording was developed on
    python benchmarks/sentences.py --seed 0 --first 12 --worlds 14   # the others

Each world has a log, a second log, a lookup and the rows. Its outcome depends on a few everyday features. The seed
picks these, the spelling of the names and of yes and no, and whether times are dates. The output is for a reader to
judge: one line on each world, then its sentences.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat import col

ENTITIES, DAYS, EFFECTS = 1_500, 360, 6
START = np.datetime64("2024-01-01T00:00:00")


class Names(NamedTuple):
    """Each text lists names in a fixed order. A category is followed by its values, as in `tier:gold/basic`."""

    question: str
    rows: str  # the key, the outcome (yes/no, unless its classes are listed), the log's category, a group id, a flag
    log: str  # the table, its time, an amount, a count, a reading, a flag, a category, an id
    second_log: str  # the table, its time, a reading, a category
    lookup: str  # the table, an amount, a larger amount, a flag, a category, a date


NAMES = [
    Names(
        "whether a trader will be reported for fraud",
        "trader insp:ok/fraud broker_id verified",
        "trader_received time amt_usd n_items rating disputed side:buy/sell/swap from",
        "trader_given time rating kind:public/private",
        "trader_profile owed limit is_pro tier:gold/silver/basic joined",
    ),
    Names(
        "whether an account will default",
        "acct_no dflt_flg branch_cd has_guarantor",
        "tbl_txn_hist txn_dt txn_amt item_cnt risk_scr intl_flg txn_type:POS/ATM/WEB merch_id",
        "tbl_call_log call_dt csat call_rsn:billing/fraud/other",
        "dim_acct cur_bal cr_lim autopay_ind prod_cd:STD/PLT/GLD opened",
    ),
    Names(
        "whether a shop will miss its sales target",
        "store_key missed area_id open",
        "fact_sales date sales units margin_pct promo dept:food/home/toys product_key",
        "fact_stock date stock_level state:ok/low/out",
        "dim_store rent turnover has_parking format:mall/street/outlet opened_on",
    ),
    Names(
        "whether a member will cancel",
        "member_id status:stays/leaves coach_id is_active",
        "activity started duration_min laps avg_hr outdoor activity_type:run/ride/swim route_id",
        "feedback given_at score about:app/coach/price",
        "member paid due auto_renew plan:monthly/annual/trial since",
    ),
    Names(
        "whether a bus will break down",
        "bus broke_down depot_no in_service",
        "bus_usage day distance_km stops oil_temp_c late shift:early/mid/night driver",
        "status checked tyre_psi status:passed/failed/deferred",
        "bus load_kg capacity_kg electric make:Volvo/MAN/Scania built",
    ),
    Names(
        "whether a subscriber will leave",
        "msisdn churn cell_id roaming",
        "usage ts usage_mb sms signal_dbm dropped usage_type:voice/data/video to",
        "billing billed_on days_late method:card/cash/transfer",
        "subscriber discount monthly_fee has_contract segment:youth/family/business activated",
    ),
    Names(
        "whether a customer of a German shop will leave",
        "Kunde gekündigt:nein/ja Filiale_Nr Newsletter",
        "Bestellungen Datum Betrag Menge Bewertung storniert Zahlart:Rechnung/Karte/Bar Artikel",
        "Beschwerden Datum Dringlichkeit Grund:Lieferung/Preis/Qualität",
        "Kunden Schulden Einkommen Stammkunde Land:DE/AT/CH Eintritt",
    ),
    Names(
        "whether a customer of a French shop will leave",
        "client parti:non/oui magasin_id abonné",
        "ventes date montant quantité note remise canal:web/magasin/téléphone produit",
        "appels date attente motif:facture/panne/autre",
        "clients dette revenu fidèle région:nord/sud/est inscription",
    ),
    Names(
        "whether a customer of a Japanese shop will leave",
        "顧客 解約 店舗 会員",
        "注文 日時 金額 数量 評価 返品 区分:通常/定期/予約 商品",
        "問合せ 日時 満足度 種類:配送/請求/故障",
        "顧客台帳 残高 年収 法人 地域:東京/大阪/福岡 登録日",
    ),
    Names(
        "whether a machine's next batch will be scrapped",
        "machine result:good/scrap operator_id running",
        "production logged output rejects nrc running mould:A/B/C lot",
        "maintenance done vibration_mm_s work:planned/repair/inspection",
        "machine_master power_used power_rated was_rebuilt line:L1/L2/L3 installed",
    ),
    Names(
        "whether a patient will be readmitted",
        "pat_id readmit gp_code lives_alone",
        "encounter admitted charges n_meds bmi emergency disposition:home/transferred/rehab seen_by",
        "lab_result taken HbA1c fasting_status:fasting/fed/unknown",
        "patient copay income smokes insurance:public/private/none born",
    ),
    Names(
        "whether a parcel's sender will claim",
        "sender_ref claimed hub insured",
        "shipping_data sent shipping_cost pieces transit_days signed_for via:air/road/rail to",
        "support opened priority status:open/closed/escalated",
        "sender_info credit_used credit can_invoice size:small/medium/large first_seen",
    ),
    Names(
        "whether a tenant will fall behind with the rent",
        "tenant_ref arrears agent_code on_benefits",
        "rent_ledger posted paid_gbp reminders days_overdue bounced paid_by:standing_order/card/cash payer",
        "repair_request raised urgency trade:plumbing/electrical/roofing",
        "tenancy deposit annual_rent is_joint tenure:fixed/periodic/social began",
    ),
    Names(
        "whether a student will drop out",
        "stu_id outcome:continues/withdraws tutor_id part_time",
        "vle_access accessed mins_online clicks quiz_pct on_mobile resource:video/forum/quiz page",
        "submitted handed_in mark assessed_as:essay/exam/project",
        "enrolment fees_owed fees_total has_bursary faculty:arts/law/science enrolled",
    ),
    Names(
        "whether a driver will make a claim",
        "policy_no clm_ind garage_zip telematics",
        "trip_summary trip_start miles hard_brakes max_mph at_night road:urban/rural/motorway dest",
        "t_endorsement effective points reason:speeding/parking/phone",
        "policy_hdr excess sum_insured financed cover:full/third_party/fire licensed",
    ),
    Names(
        "whether a player will stop playing",
        "uid lapsed guild push_enabled",
        "gameplay began_at coins_spent kills ping_ms won mode:solo/duo/squad map",
        "iap bought gems pack:starter/weekly/mega",
        "player_dim xp_spent xp_earned is_whale platform:ios/android/pc registered",
    ),
    Names(
        "whether a supplier will deliver late",
        "lifnr delayed buyer_id preferred",
        "goods_receipt received net_value line_cnt fill_rate damaged incoterm:FOB/CIF/DAP matnr",
        "audit audited findings verdict:approved/conditional/rejected",
        "vendor_master open_po annual_spend iso_certified origin:EU/US/APAC onboarded",
    ),
    Names(
        "whether a cow will fall ill",
        "ear_tag mastitis herd_no pregnant",
        "milking milked yield_l kicks scc_log incomplete stall:left/right/robot milker",
        "vet seen body_score given:vaccine/antibiotic/none",
        "cattle feed_kg weight_kg was_bought breed:Holstein/Jersey/Angus calved",
    ),
    Names(
        "whether a customer of a Spanish bank will leave",
        "cliente baja:no/sí sucursal nómina",
        "movimientos fecha importe cuotas puntuación devuelto tipo:compra/cajero/recibo comercio",
        "reclamaciones fecha gravedad estado:abierta/cerrada/anulada",
        "titular deuda ingresos tiene_hipoteca segmento:joven/pyme/premium alta",
    ),
    Names(
        "whether an employee will resign",
        "emp_no attrition mgr_id remote",
        "timesheet worked hrs_billed tasks utilisation overtime booked_to:client/internal/training project",
        "appraisal held grade rated_by:manager/peer/self",
        "staff bonus base_pay can_travel band:junior/senior/lead hired",
    ),
    Names(
        "whether a server will fail",
        "hostname failed rack_id under_warranty",
        "syslog emitted bytes_out retries cpu_load throttled severity:info/warn/error src_ip",
        "patching applied downtime_min result:succeeded/aborted/skipped",
        "cmdb disk_used disk_size is_virtual os:linux/windows/bsd commissioned",
    ),
    Names(
        "whether a donor will give again",
        "constituent gave_again fundraiser opt_in",
        "giving gift_date gift_amt installments engagement matched solicited_via:mail/phone/event appeal",
        "outreach contacted warmth response:replied/ignored/declined",
        "donor_wealth pledged capacity alumni circle:friend/patron/founder acquired",
    ),
    Names(
        "whether a guest of a Dutch hotel will cancel",
        "gast geannuleerd:nee/ja reisbureau zakelijk",
        "boekingen geboekt bedrag nachten cijfer ontbijt kamer:enkel/dubbel/suite hotel",
        "klacht gemeld ernst onderwerp:lawaai/schoonmaak/prijs",
        "gasten tegoed besteed lid taal:NL/EN/DE sinds",
    ),
    Names(
        "whether a household will switch energy supplier",
        "mpan switched feeder_id prepay",
        "consumption read_on kwh peaks voltage estimated register:day/night/export read_by",
        "outage began mins_off cause:storm/planned/fault",
        "premises debt annual_bill has_solar tariff:fixed/variable/green moved_in",
    ),
    Names(
        "whether a borrower at a library will return a book late",
        "card_no overdue home_branch juvenile",
        "circulation out fine renewals pages returned media:book/dvd/audio isbn",
        "hold placed queue_pos ended:collected/expired/cancelled",
        "borrower waived charged gets_email category:adult/student/senior issued",
    ),
    Names(
        "whether a seller on a Russian marketplace will be blocked",
        "продавец блокировка склад проверен",
        "продажи дата сумма штук оценка возврат доставка:курьер/почта/самовывоз товар",
        "жалобы дата тяжесть тема:брак/срок/цена",
        "профиль долг оборот юрлицо тариф:базовый/плюс/про регистрация",
    ),
]
SPELLINGS: list[Callable[[list[str]], str]] = [
    "_".join,
    lambda words: "_".join(words).upper(),
    lambda words: words[0] + "".join(map(str.title, words[1:])),
    lambda words: "".join(map(str.title, words)),
]
FLAG_VALUES = [(0, 1), ("N", "Y"), (False, True), ("no", "yes")]


class World:
    def __init__(self, names: Names, rng: np.random.Generator) -> None:
        self.rng, self.values = rng, dict[str, list[str]]()
        self.spelling, self.no_yes = SPELLINGS[rng.integers(len(SPELLINGS))], FLAG_VALUES[rng.integers(4)]
        self.is_daily = rng.random() < 0.5
        self.key, self.target, group, row_flag = self._named(names.rows)
        log, time, amount, count, reading, flag, category, other = self._named(names.log)
        second, second_time, second_reading, second_category = self._named(names.second_log)
        lookup, part, whole, own_flag, own_category, date = self._named(names.lookup)
        ids, (who, when), (second_who, second_when) = np.arange(ENTITIES), self._records(14), self._records(4)
        self.tables = {
            log: pl.DataFrame(
                {
                    self.key: who,
                    time: when,
                    amount: rng.lognormal(rng.normal(3, 0.6, ENTITIES)[who], 0.7).round(2),
                    count: 1 + rng.poisson(rng.lognormal(0.5, 0.7, ENTITIES)[who]),
                    reading: rng.normal(rng.normal(70, 3, ENTITIES)[who], 3).round(1),
                    flag: self._flags(rng.beta(1, 2, ENTITIES)[who]),
                    category: rng.choice(self.values[category], len(who)),
                    other: [f"K{n}" for n in rng.zipf(1.3, len(who)) % 200],
                }
            ),
            second: pl.DataFrame(
                {
                    self.key: second_who,
                    second_time: second_when,
                    second_reading: rng.integers(1, 11, len(second_who)),
                    second_category: rng.choice(self.values[second_category], len(second_who)),
                }
            ),
            lookup: pl.DataFrame(
                {
                    self.key: ids,
                    whole: (size := rng.lognormal(8, 0.8, ENTITIES).round()),
                    part: (size * rng.beta(2, 3, ENTITIES)).round(2),
                    own_flag: self._flags(np.full(ENTITIES, 0.4)),
                    own_category: rng.choice(self.values[own_category], ENTITIES),
                    date: self._times(-rng.uniform(0, 2_000, ENTITIES)),
                }
            ),
        }
        groups = rng.integers(0, 70, ENTITIES)
        self.rows = pl.DataFrame(
            {
                self.key: ids,
                "at": self._times(rng.integers(DAYS - 120, DAYS, ENTITIES)),
                group: [f"G{n}" for n in groups],
                row_flag: self._flags(np.full(ENTITIES, 0.5)),
                category: rng.choice(self.values[category], ENTITIES),
            }
        )
        events, others = pf.Events(log, key=self.key, time=time), pf.Events(second, key=self.key, time=second_time)
        facts, recent, yes = pf.Lookup(lookup, key=self.key), events.last("90d"), self.no_yes[1]
        alike = pf.Events(log, key=[self.key, category], time=time)
        self.schema = [events, others, facts]
        effects = [
            recent.count(),
            recent.sum(amount),
            recent.n_unique(other),
            recent.where(col(flag) == yes).count(),
            recent.where(col(category) == self.values[category][0]).sum(amount),
            recent.max(reading),
            events.time_since_latest(),
            events.share(col(flag) == yes),
            events.mean(reading),
            events.where(col(flag) == yes).mean(amount),
            events.sum(amount) / events.sum(count),
            alike.mean(reading),
            others.latest(second_reading),
            others.time_since_latest(),
            others.share(col(second_category) == self.values[second_category][1]),
            others.last("180d").count() / events.last("180d").count(),
            facts[part] / facts[whole],
            facts[own_flag] == yes,
            facts[own_category] == self.values[own_category][0],
            col("at").time_since(facts[date]),
            col(row_flag) == yes,
        ]
        chosen = {f"effect_{n}": effects[n] for n in rng.choice(len(effects), EFFECTS, replace=False)}
        planted = pf.FeatureSet(chosen, time="at").compute(self.rows, self.tables).cast(pl.Float64)
        ranks = planted.select((pl.all().rank() / pl.all().count()).fill_null(0.5)).to_numpy()
        score = (ranks - 0.5) @ rng.choice([-5, 5], EFFECTS) + rng.normal(0, 1.2, 70)[groups] * (rng.random() < 0.4)
        is_positive = score + rng.logistic(size=ENTITIES) > 0.8
        classes = np.array(self.values[self.target] or self.no_yes)
        self.rows = self.rows.with_columns(pl.Series(self.target, classes[1 * is_positive]))

    def _named(self, text: str) -> list[str]:
        names = []
        for name, _, values in (each.partition(":") for each in text.split()):
            names.append(self.spelling(name.split("_")))
            self.values[names[-1]] = values.split("/") if values else self.values.get(names[-1], [])
        return names

    def _records(self, usual_count: int) -> tuple[np.ndarray, pl.Series]:
        """Whose each record is, and its time."""
        who = np.repeat(np.arange(ENTITIES), self.rng.poisson(usual_count * self.rng.lognormal(0, 0.5, ENTITIES)))
        return who, self._times(self.rng.uniform(0, DAYS, len(who)))

    def _times(self, days: np.ndarray) -> pl.Series:
        times = pl.Series((START + (days * 86_400).astype("timedelta64[s]")).astype("datetime64[us]"))
        return times.dt.date() if self.is_daily else times

    def _flags(self, chances: np.ndarray) -> np.ndarray:
        return np.array(self.no_yes)[1 * (self.rng.random(len(chances)) < chances)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the position of the first list of names to use")
    parser.add_argument("--worlds", type=int, default=12)
    options = parser.parse_args()
    for position, names in list(enumerate(NAMES))[options.first :][: options.worlds]:
        world = World(names, np.random.default_rng([options.seed, position]))
        model = pf.discover(world.rows, world.tables, target=world.target, time="at", schema=world.schema)
        tables = "; ".join(
            f"{name}({', '.join(t.columns)})" for name, t in {"rows": world.rows, **world.tables}.items()
        )
        print(f"\nPredict {names.question} ({world.target}). Tables: {tables}")
        for feature in model.features.values():
            print(f"  - {feature.describe()}", flush=True)


if __name__ == "__main__":
    main()
